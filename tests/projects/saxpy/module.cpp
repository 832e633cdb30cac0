#include <pybind11/pybind11.h>

#include <filesystem>
#include <iostream>
#include <sstream>
#include <thread>

int runtime_version();

// The parts of the C++ library that break when its old and new halves are joined wrongly.
static std::string exercise_library() {
  std::ostringstream text;
  std::thread([&] { text << 1.5 << ' '; }).join();
  text << std::filesystem::path("/a/b.txt").extension().string();
  try {
    (void)std::filesystem::file_size("/no/such/file");
  } catch (const std::filesystem::filesystem_error&) {
    text << " caught";
  }
  std::cout << text.str() << std::endl;
  return text.str();
}

PYBIND11_MODULE(saxpy, m) {
  m.def("saxpy", [](float a, float x, float y) { return a * x + y; });
  m.def("exercise_library", &exercise_library);
#ifdef WITH_CUDA
  m.def("runtime_version", &runtime_version);
#endif
}
