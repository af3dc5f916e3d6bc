# Writes OUTPUT, a source file whose function NAME, in the namespace SPACE, returns the FILES. Each is named by its folder and its stem.
set(entries "")
foreach(file IN LISTS FILES)
  file(READ "${file}" text)
  string(REGEX MATCH "([^/]+/[^/]+)\\.[a-z]+$" ignored "${file}")
  string(APPEND entries "      {\"${CMAKE_MATCH_1}\", R\"preset(${text})preset\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"core/preset_file.hpp\"

namespace steptime::${SPACE} {
std::span<const PresetFile> ${NAME}() {
  static constexpr PresetFile files[] = {
${entries}  };
  return files;
}
}
")
