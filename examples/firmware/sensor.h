/* Stands in for an accelerometer on a motor. */

#ifndef SENSOR_H
#define SENSOR_H

enum condition { STOPPED, HEALTHY, UNBALANCED, WORN_BEARING, CONDITIONS };

/* Writes `count` samples, each of three axes. */
void sensor_read(enum condition condition, float *samples, int count);

#endif
