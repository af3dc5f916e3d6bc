# How ./dev builds, tests and lints the site.

web=$root/build/web

# Unpacks Debian's source of yaml-cpp, from this system's own repositories and without changing their list.
fetch_yaml_source() {
  [[ ! -d $web/yaml-cpp ]] || return 0
  local folder=$web/apt
  rm -rf "$folder" && mkdir -p "$folder"/{lists/partial,yaml-cpp}
  local apt=(apt-get -qq -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$folder" -o "Dir::State::Lists=$folder/lists"
    -o "Dir::Cache=$folder" -o APT::Sandbox::User="$(id -un)")
  sed -n 's/^deb /deb-src /p' /etc/apt/sources.list >"$folder/own.list" 2>/dev/null || true
  sed -s 's/^Types:.*/Types: deb-src/; $a\\' /etc/apt/sources.list.d/*.sources >"$folder/own.sources" 2>/dev/null || true
  # A repository of binaries alone fails here, and is not needed.
  "${apt[@]}" update </dev/null &>/dev/null || true
  (cd "$folder" && "${apt[@]}" source --download-only yaml-cpp </dev/null >&2)
  tar -xf "$folder"/yaml-cpp_*.orig.tar.* -C "$folder/yaml-cpp" --strip-components 1
  mv "$folder/yaml-cpp" "$web" && rm -rf "$folder"
}

# Writes build/web/site/index.html, and the instructor's answers beside that folder.
build_web() {
  install_packages "${build_packages[@]}" python3 xz-utils
  fetch_yaml_source
  use_conda_packages emscripten emscripten=4.0.9
  configure
  compile steptime
  (
    build=$web/simulator PATH=$PATH:$root/build/emscripten/bin
    [[ -f $build/build.ninja ]] || "$root/build/emscripten/bin/emcmake" cmake -S "$root" -B "$build" -G Ninja --log-level=WARNING >&2
    compile simulator
  )
  python3 "$root/apps/web/bundle.py" "$build" "$web"
}

lint_scripts() {
  local home=$root/build/node
  use_conda_packages node typescript=5.9 eslint=10
  CONDA_PREFIX=$home PATH=$home/bin:$PATH tsc -p "$root"
  CONDA_PREFIX=$home PATH=$home/bin:$PATH NODE_PATH=$home/lib/node_modules eslint "$@"
}
