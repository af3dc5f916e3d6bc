# The checks of ./dev that need builds of their own: the linters, the sanitizers and the fuzzer.

# Configures build/$1 with the other arguments, and makes it the folder that `compile` builds.
use_build() {
  build=$root/build/$1
  mkdir -p "$build"
  cmake -S "$root" -B "$build" -G Ninja --log-level=WARNING --no-warn-unused-cli "${@:2}" \
    </dev/null >"$build/build.log" 2>&1 || { cat "$build/build.log" >&2 && exit 1; }
}

sources() {
  find core models topologies sim frameworks planning validate report apps tests tools -name '*.[ch]pp' -o -name '*.cu' | sort
}

# The translation units that hold the files named on standard input.
units() {
  local file all
  mapfile -t all < <(grep -o '"file": ".*/Unity/[^"]*' "$build/compile_commands.json" | cut -d '"' -f 4)
  while read -r file; do
    grep -lF "\"$root/$file\"" "${all[@]}" /dev/null || echo "$file"
  done | sort -u
}

lint_python() {
  "$python_home/bin/ruff" check -q "$@"
  "$python_home/bin/ruff" format -q --diff "$@"
  printf '%s\n' "$@" | sed '/^tests\//d' | xargs -r "$python_home/bin/mypy" --no-error-summary
}

lint() {
  local files=("$@") python_files scripts workflows options=(STEPTIME_TESTS STEPTIME_BENCH STEPTIME_PYTHON STEPTIME_WERROR)
  install_packages "${build_packages[@]}" "${test_packages[@]}" "${lint_packages[@]}" "${bench_packages[@]}"
  use_python
  use_clang_tidy
  # clang-tidy cannot read GCC's precompiled headers, so it gets compile commands of its own. Nothing is built there.
  use_build lint $(printf -- '-D%s=ON ' "${options[@]}") -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON
  cd "$root"
  (($#)) || mapfile -t files < <(sources && find apps docs tests tools -name '*.py' -o -name '*.pyi' && find apps report -name '*.js' && ls .github/workflows/*)
  mapfile -t python_files < <(printf '%s\n' "${files[@]}" | grep -E '\.pyi?$')
  ((${#python_files[@]} == 0)) || lint_python "${python_files[@]}"
  mapfile -t scripts < <(printf '%s\n' "${files[@]}" | grep '\.js$')
  ((${#scripts[@]} == 0)) || lint_scripts "${scripts[@]}"
  mapfile -t workflows < <(printf '%s\n' "${files[@]}" | grep '\.yml$')
  ((${#workflows[@]} == 0)) || { use_conda_packages actionlint actionlint && "$root/build/actionlint/bin/actionlint" "${workflows[@]}"; }
  printf '%s\n' "${files[@]}" | sed -nE '/\.([ch]pp|cu)$/p' | xargs -r clang-format --dry-run --Werror
  printf '%s\n' "${files[@]}" | sed -n '/\.cpp$/p' | units |
    xargs -r -n 1 -P "$(nproc)" "$clang_tidy" -p "$build" --quiet 2>&1 | sed '/ warnings\? generated\.$/d'
  echo "lint: ${#files[@]} files are clean"
}

# The checks on pointers are left to AddressSanitizer and the processor, which halves the time to compile.
address_flags="-O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS -fsanitize=address,undefined -fno-sanitize-recover=all"
address_flags+=" -fno-sanitize=vptr,function,null,alignment,object-size,pointer-overflow,nonnull-attribute"
threaded_tests="[core],[api],[sweep],[threads],[runner],[programs],[trainer]"
with_clang=(-DCMAKE_CXX_COMPILER=clang++ -DCMAKE_BUILD_TYPE=None)

sanitize() {
  local kind
  install_packages "${build_packages[@]}" "${test_packages[@]}" "${sanitizer_packages[@]}"
  (($#)) || set -- address thread
  for kind in "$@"; do
    case $kind in
      address | quick)
        use_build address "${with_clang[@]}" -DSTEPTIME_TESTS=ON -DCMAKE_CXX_FLAGS="$address_flags" -DCMAKE_CUDA_ARCHITECTURES=80
        ;;
      thread)
        # This is also the proof that it builds with neither CUDA nor MPI.
        use_build thread "${with_clang[@]}" -DSTEPTIME_TESTS=ON -DCMAKE_CXX_FLAGS="-gline-tables-only -fsanitize=thread" \
          -DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON -DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON
        ;;
      *) echo "dev: expected address, quick or thread; found \"$kind\"" >&2 && exit 2 ;;
    esac
    compile steptime-tests
    if [[ $kind == thread ]]; then
      "$build/bin/steptime-tests" "$threaded_tests"
    else
      ctest --test-dir "$build" --output-on-failure --no-tests=error --parallel "$(nproc)" \
        $([[ $kind != quick ]] || echo --label-exclude slow)
    fi
  done
}

# Gives reader $1 its first inputs, in folder $2.
seed_reader() {
  local file
  case $1 in
    json | calibration) cp "$root"/tests/data/calibration*.json "$2" ;;
    yaml) cp "$root"/docs/examples/{*.yaml,deepspeed.json} "$2" ;;
    configs)
      cp "$root"/docs/examples/{*.yaml,*.toml,*.log,deepspeed.json} "$2"
      for file in llama-factory torchtitan megatron deepspeed; do
        "$root/build/bin/steptime" export "$root/scenarios/llama-3-8b-fsdp.json" --to $file >"$2/$file" 2>/dev/null
      done
      ;;
    model) cp "$root"/models/presets/models/*.json "$2" ;;
    scenario)
      cp "$root"/scenarios/*.json "$2"
      # Resolved, they hold every key.
      for file in "$root"/tests/fuzz/inputs/scenario/*; do
        "$root/build/bin/steptime" run "$file" --resolved >"$2/resolved-${file##*/}" 2>/dev/null || true
      done
      ;;
    topology) cp "$root"/docs/examples/{nvidia-smi-topo.txt,topology.conf} "$2" ;;
    measurements)
      cp "$root"/docs/examples/measured.jsonl "$2"
      cat "$root"/tests/data/measurements*.jsonl | split -l 1 - "$2/line-"
      ;;
  esac
}

fuzz() {
  local seconds=${1:-60} readers=("${@:2}") reader status=0
  install_packages "${build_packages[@]}" "${sanitizer_packages[@]}"
  configure
  compile steptime
  use_build fuzz "${with_clang[@]}" -DSTEPTIME_FUZZ=ON -DCMAKE_CXX_FLAGS="$address_flags -fsanitize=fuzzer-no-link"
  compile steptime-fuzz
  ((${#readers[@]})) || mapfile -t readers < <(ls "$root/tests/fuzz/inputs")
  cd "$build"
  # The readers' own words get the fuzzer past their comparisons.
  (cd "$root" && grep -rhoE '"[A-Za-z_][A-Za-z0-9_./ -]{1,30}"' core models topologies sim frameworks validate/measurements) | sort -u >words.txt
  for reader in "${readers[@]}"; do
    mkdir -p "corpus/$reader"
    seed_reader "$reader" "corpus/$reader"
    STEPTIME_READER=$reader bin/steptime-fuzz "corpus/$reader" "$root/tests/fuzz/inputs/$reader" -dict=words.txt -max_len=8192 \
      -max_total_time="$seconds" -timeout=60 -rss_limit_mb=4096 -artifact_prefix="$build/$reader-" </dev/null >"$reader.log" 2>&1 || status=1
    echo "$reader: $(grep -E '^Done|^SUMMARY|Test unit written' "$reader.log" | paste -sd ' ')"
  done
  return $status
}
