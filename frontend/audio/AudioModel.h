// Reads the JSON files in which audio plug-ins keep their models.

#ifndef RNNC_FRONTEND_AUDIO_AUDIOMODEL_H
#define RNNC_FRONTEND_AUDIO_AUDIOMODEL_H

#include "frontend/Import.h"

namespace rnnc {

/// A file of Neural Amp Modeler, RTNeural, AIDA-X or GuitarML. Its keys tell
/// which, since all of them also go by the extension `.json`.
llvm::Expected<SourceModel> readAudioModel(StringRef bytes);

} // namespace rnnc

#endif // RNNC_FRONTEND_AUDIO_AUDIOMODEL_H
