/* A plug-in that calls the tagger, and needs no system header. */

#include "tagger.h"

int process(void) { return net_run(&in, &out, &context); }

#ifdef _MSC_VER
/* The C runtime of Windows has this marker, but is not here to link with. */
int _fltused;
#endif
