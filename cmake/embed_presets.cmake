# Writes OUTPUT, a source file whose function NAME returns every JSON file under FOLDER.
file(GLOB_RECURSE files RELATIVE "${FOLDER}" "${FOLDER}/*.json")
list(SORT files COMPARE NATURAL)
set(entries "")
foreach(file IN LISTS files)
  file(READ "${FOLDER}/${file}" text)
  string(REGEX REPLACE "\\.json$" "" path "${file}")
  string(APPEND entries "      {\"${path}\", R\"preset(${text})preset\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"core/catalog.hpp\"

namespace steptime {
std::span<const PresetFile> ${NAME}() {
  static constexpr PresetFile files[] = {
${entries}  };
  return files;
}
}  // namespace steptime
")
