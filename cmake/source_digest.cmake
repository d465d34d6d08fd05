# Writes FOLDER/source_digest.h, with a digest of the files that FOLDER/sources.txt lists.

file(READ "${FOLDER}/sources.txt" sources)
string(STRIP "${sources}" sources)
set(digests "")
foreach(source ${sources})
    file(SHA256 "${source}" digest)
    string(APPEND digests ${digest})
endforeach()
string(SHA256 digest "${digests}")
file(CONFIGURE OUTPUT "${FOLDER}/source_digest.h"
    CONTENT "#include <string_view>\ninline constexpr std::string_view source_digest = \"sources ${digest}\";\n")
