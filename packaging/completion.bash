# shellcheck shell=bash
# Completion for curfew and curfew-lab. Commands and options come from the program's own --help.

_curfew_words() {
    local program=$1 current=$2
    if ((COMP_CWORD == 1)); then
        "$program" --help | sed -n 's/^  \([a-z][a-z]*\)  .*/\1/p'
        echo --help --version
    elif [[ $current == -* ]]; then
        "$program" "${COMP_WORDS[1]}" --help | grep -oE -- '--[a-z][a-z-]*'
        echo --help
    else
        case ${COMP_WORDS[1]}:$COMP_CWORD:${COMP_WORDS[COMP_CWORD - 1]} in
        receipts:2:*) echo list show release ;;
        receipts:*:--state) echo running finished not_replayable outcome_unknown ;;
        explain:3:*) echo GET HEAD POST PUT PATCH DELETE OPTIONS ;;
        esac
    fi
}

_curfew() {
    mapfile -t COMPREPLY < <(compgen -W "$(_curfew_words "$1" "$2" 2>/dev/null)" -- "$2" | sort -u)
}

# Where there is no word to offer, the shell offers file names.
complete -o default -F _curfew curfew curfew-lab
