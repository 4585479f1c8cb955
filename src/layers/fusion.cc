#include "layers/fusion.h"

#include "job/schema.h"

namespace lamina {

bool Chain::Is(size_t position, std::string_view type) const {
  return position < entries.size() && TypeOf(*entries[position].conf) == type;
}

}  // namespace lamina
