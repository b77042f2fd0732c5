# shellcheck shell=bash
# What the launchers share: reading their arguments, quoting, and the dry run.

required='(required)'
dry_run=false no_check=false
scheduler_flags=()
train=(python -m ovton_jax.train)
exec 3>&1 # lets a dry run show a command whose output is captured

# fail MESSAGE [STATUS]
fail() {
    echo "${0##*/}: $1" >&2
    exit "${2:-2}"
}

# Prints its arguments as a command line that any POSIX shell splits into the same words.
quote() {
    local word line='' apostrophe="'\\''"
    for word; do
        [[ $word =~ ^[[:alnum:]_./:=,@+-]+$ ]] || word="'${word//\'/$apostrophe}'"
        line+=" $word"
    done
    printf '%s\n' "${line# }"
}

run() {
    if $dry_run; then quote "$@" >&3; else "$@" 3>&-; fi
}

# parse_arguments 'VARIABLE ...' ARGUMENT...
# --some-option sets the listed variable some_option. One that starts as false is a switch, and one that starts as
# $required must be given. Other flags join scheduler_flags, and what follows -- joins train. --help prints the header.
parse_arguments() {
    local variables="dry_run no_check $1" variable
    shift
    while (($#)) && [[ $1 != -- ]]; do
        variable=${1%%=*}
        variable=${variable#--}
        variable=${variable//-/_}
        if [[ $1 == -h || $1 == --help ]]; then
            sed -n '1d; /^#/!q; s/^# \{0,1\}//p' "$0"
            exit 0
        elif [[ $1 != --* ]]; then
            fail "Unexpected argument $1: write the scheduler's flags as --flag=value, and train's after --."
        elif [[ " $variables " != *" $variable "* ]]; then
            scheduler_flags+=("$1")
        elif [[ ${!variable} == false || ${!variable} == true ]]; then
            [[ $1 != *=* ]] || fail "${1%%=*} takes no value."
            printf -v "$variable" true
        elif [[ $1 == *=?* ]]; then
            printf -v "$variable" %s "${1#*=}"
        else
            [[ $1 != *= && -n ${2-} && $2 != --* ]] || fail "${1%=} needs a value."
            printf -v "$variable" %s "$2"
            shift
        fi
        shift
    done
    for variable in $variables; do
        [[ ${!variable} != "$required" ]] || fail "--${variable//_/-} is needed. See --help."
    done
    (($# > 1)) || fail "Give train's arguments after --. See --help."
    train+=("${@:2}" --distributed)
}

require_count() {
    [[ $2 =~ ^[1-9][0-9]*$ ]] || fail "$1 takes a whole number above 0, not $2."
}

# Prints the value that train gets for a flag, or nothing.
train_flag() {
    local word previous='' value=''
    for word in "${train[@]}"; do
        [[ $word != "$1"=* ]] || value=${word#*=}
        [[ $previous != "$1" ]] || value=$word
        previous=$word
    done
    printf %s "$value"
}

# A cloud machine's disk is not shared and goes with the machine, so results and compiled programs go to a bucket.
train_in_bucket() {
    local workdir exported
    workdir=$(train_flag --workdir)
    exported=$(train_flag --export)
    [[ $workdir == gs://?* ]] || fail "--workdir must be a gs:// folder, since the machines' disks do not last."
    [[ ${exported:-$workdir} == gs://?* ]] || fail "--export must be a gs:// folder, like --workdir."
    # XLA's own caches, which JAX would put there too, cannot write to gs://.
    train=(env "JAX_COMPILATION_CACHE_DIR=${workdir%/}/compile-cache" JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES=none
        "${train[@]}")
}

# Runs train's dry run on this machine's CPU, so that a wrong setting or path costs no accelerator time.
check_training() {
    $no_check || JAX_PLATFORMS=cpu "${train[@]}" --dry-run >/dev/null 3>&- ||
        fail "Train's dry run failed, so nothing was started. If only the job can reach its inputs, pass --no-check."
}
