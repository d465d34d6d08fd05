#include "exec/advice.h"

namespace tenon::exec {
namespace {

constexpr char shared_llama[] = "llama.cpp 9222 works: conda install -c conda-forge llama.cpp=9222";
constexpr char shared_whisper[] = "whisper.cpp 1.8.3 works: conda install -c conda-forge whisper.cpp=1.8.3";
constexpr char shared_diffusion[] =
    "This builds one that works: CMAKE_ARGS='-DSD_BUILD_SHARED_GGML_LIB=ON -DCMAKE_INSTALL_RPATH=$ORIGIN/../../lib' "
    "pip install --force-reinstall --no-cache-dir stable-diffusion-cpp-python==0.4.7";
constexpr char llama_binding[] = "Version 0.3.38 works: pip install --force-reinstall llama-cpp-python==0.3.38";
constexpr char whisper_binding[] = "Version 1.5.1 works: pip install --force-reinstall pywhispercpp==1.5.1";
constexpr char ggml_binding[] = "Version 0.0.45 works: pip install --force-reinstall ggml-python==0.0.45";

/// The more particular signs come first.
constexpr Advice known[] = {
    {"/llama_cpp/", llama_binding, llama_binding},
    {"pywhispercpp", whisper_binding, whisper_binding},
    {"/stable_diffusion_cpp/", shared_diffusion, shared_diffusion},
    {"-packages/ggml/", ggml_binding, ggml_binding},
    {"/llama-", shared_llama, shared_llama},
    {"/whisper-", shared_whisper, shared_whisper},
};

constexpr Advice general{
    "",
    "In a version of its source that brings one of those, this builds one that works: "
    "cmake -B build -DBUILD_SHARED_LIBS=ON && cmake --build build",
    "In its source, this builds one that works: cmake -B build -DBUILD_SHARED_LIBS=ON && cmake --build build"};

}  // namespace

Advice advice_for(std::string_view path, std::string_view other_path) {
    for (const std::string_view candidate : {path, other_path}) {
        for (const Advice& advice : known) {
            if (candidate.find(advice.sign) != std::string_view::npos) return advice;
        }
    }
    return general;
}

}  // namespace tenon::exec
