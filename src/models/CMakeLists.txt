# Language models, built on the public API like any other client of the library.

find_package(PkgConfig REQUIRED)
pkg_check_modules(MODEL_LIBRARIES REQUIRED IMPORTED_TARGET libpcre2-8 libutf8proc libcurl libcrypto)
find_package(nlohmann_json 3.9 REQUIRED)

tenon_sources(model_sources "${CMAKE_CURRENT_SOURCE_DIR}")
add_library(tenon_models STATIC ${model_sources})
target_compile_definitions(tenon_models PUBLIC TENON_VERSION="${PROJECT_VERSION}")
target_link_libraries(tenon_models PUBLIC ggml tenon_base nlohmann_json::nlohmann_json PkgConfig::MODEL_LIBRARIES)
list(FILTER model_sources INCLUDE REGEX "/(checkpoint|hub|memory|training)/[^/]+$|/(inventory|convert/whisper|convert/cache)\\.cpp$")
tenon_optimise_lightly(${model_sources})
tenon_precompile(tenon_models <filesystem> <nlohmann/json.hpp>)
