# What ./dev installs, and how.

build_packages=(g++ cmake ninja-build libboost-dev nlohmann-json3-dev libfmt-dev libcli11-dev libpugixml-dev
  libeigen3-dev libtomlplusplus-dev libyaml-cpp-dev zlib1g-dev libjs-chart.js)
test_packages=(catch2 libopenmpi-dev openmpi-bin graphviz)
sanitizer_packages=(clang libclang-rt-dev llvm)
wheel_packages=(git patchelf python3-venv python3-dev)
lint_packages=(clang-format)
# Later versions of auditwheel need a newer patchelf than Debian 12 has.
python_packages=(ruff==0.14.0 mypy==1.18.2 'nanobind>=2.7' pytest pandas huggingface_hub jsonschema 'dask[distributed]' auditwheel==6.4.2 playwright)
python_home=$build/venv
bench_packages=(libsimgrid-dev libopenmpi-dev openmpi-bin iproute2 python3)
# What is fetched without root goes here.
own_packages=$build/packages

install_packages() {
  # Elsewhere than on Debian and Ubuntu, CMake names whatever is missing.
  command -v dpkg-query >/dev/null || return 0
  [[ ! -d $own_packages/usr || $* != "${build_packages[*]}" ]] || return 0
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "dev: as root, run: apt-get install ${missing[*]}" >&2
      exit 1
    fi
    as_root=(sudo)
  fi
  echo "dev: installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq </dev/null >&2 || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" \
    </dev/null >&2
}

# Unpacks the build's libraries under build/, from conda-forge or else from this system's own repositories.
fetch_packages() {
  local conda missing
  echo "dev: fetching the build's libraries into $own_packages" >&2
  if conda=$(type -P micromamba || type -P mamba || type -P conda); then
    sed -n '/# The build/,/^$/s/^  - //p' "$root/environment.yml" |
      xargs "$conda" create -y -q -p "$own_packages/usr" --override-channels -c conda-forge >&2
  elif command -v apt-get >/dev/null; then
    mkdir -p "$own_packages/lists/partial"
    local apt=(apt-get -qq -o "Dir::State::Lists=$own_packages/lists" -o "Dir::Cache=$own_packages")
    "${apt[@]}" update </dev/null >&2 || return
    mapfile -t missing < <("${apt[@]}" install --simulate --no-install-recommends --no-upgrade "${build_packages[@]}" | awk '/^Inst/ {print $2}')
    ((${#missing[@]})) && (cd "$own_packages" && "${apt[@]}" download "${missing[@]}" >&2 && for file in *.deb; do dpkg -x "$file" .; done)
  else
    return 1
  fi
}

use_own_packages() {
  [[ -d $own_packages/usr ]] || return 0
  export PATH=$PATH:$own_packages/usr/bin CMAKE_PREFIX_PATH=$own_packages/usr${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}
}

# Installs what Python's tests and linters need, under build/.
use_python() {
  if [[ $(cat "$python_home/versions" 2>/dev/null) != "${python_packages[*]}" ]]; then
    python3 -c 'import ensurepip, sysconfig; open(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null ||
      install_packages python3-venv python3-dev
    python3 -m venv "$python_home"
    "$python_home/bin/pip" install -q --disable-pip-version-check "${python_packages[@]}" >&2
    echo "${python_packages[*]}" >"$python_home/versions"
  fi
  # CMake takes its Python from here.
  export VIRTUAL_ENV=$python_home
}

# Installs conda-forge's packages into build/$1, unless they are there.
use_conda_packages() {
  local conda home=$root/build/$1
  [[ $(cat "$home/versions" 2>/dev/null) != "${*:2}" ]] || return 0
  conda=$(type -P micromamba || type -P mamba || type -P conda) ||
    { echo "dev: this needs micromamba or conda, to fetch ${*:2}" >&2 && exit 1; }
  rm -rf "$home"
  "$conda" create -y -q -p "$home" --override-channels -c conda-forge "${@:2}" </dev/null >&2
  echo "${*:2}" >"$home/versions"
}

# Sets `torch_python`, which has the same version as the Python for which the package is built.
use_torch() {
  torch_python=$root/build/torch/bin/python
  use_conda_packages torch pip pytorch-cpu=2.13 torchvision=0.28 \
    "python=$("$python_home/bin/python" -c 'import sysconfig; print(sysconfig.get_python_version())')"
  "$torch_python" -m pip install -q --disable-pip-version-check --root-user-action=ignore pytest transformers==5.27.1 \
    diffusers==0.43.0 timm==1.0.32 >&2
}

# Sets `clang_tidy`. Version 22 skips the libraries' headers, and so is several times as quick as Debian's.
use_clang_tidy() {
  if [[ -n $(type -P micromamba mamba conda) ]]; then
    use_conda_packages clang-tidy clang-tools=22.1 clang-22
    clang_tidy=$root/build/clang-tidy/bin/clang-tidy
  else
    install_packages clang-tidy
    clang_tidy=clang-tidy
  fi
}
