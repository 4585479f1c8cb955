#pragma once

#include "job/net_spec.h"

namespace lamina {

// Makes a net that reads tokens pass over their padding. Embeddings and losses are told its id, and
// text_conf's `buckets` is decided. Throws Error at a layer that needs the rows' lengths, and has
// none.
void AllowForPadding(NetSpec& net);

}  // namespace lamina
