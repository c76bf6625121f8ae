# Bash completion for cvlesson: source this file. Written by scripts/generate.py.

_cvlesson() {
    # COMP_WORDS is split at colons and equals signs, so the words are taken from the line itself.
    local line=${COMP_LINE:0:COMP_POINT} names
    local word=${line##* } before
    read -ra before <<<"${line%"$word"}"
    local option=${before[${#before[@]} - 1]}
    if [[ $word == --*=* ]]; then
        option=${word%%=*} word=${word#*=}
    fi
    COMPREPLY=()
    case $option in
        --group-by) names='auto none size' ;;
        --metric) names='accuracy balanced' ;;
        --format) names='table json csv markdown' ;;
        --repr) names='blur median gradient hog center standardize channel-norm pca whiten zca otsu equalize clahe raw scale norm gray invert letterbox resize pool crop deskew' ;;
        --try) names='shift hflip vflip rot90 rot180 jitter rotate zoom cutout brightness exposure contrast noise blur invert' ;;
        --fail-on) names='leak break' ;;
        --probe) names='mean nearest linear kernel conv threshold' ;;
        --export) names='albumentations torchvision' ;;
        --out | --data | --recipe | --against | --save)
            compopt -o default 2>/dev/null
            return ;;
        --include | --exclude | --label-regex | --path-column | --label-column | --split-column | --count | --seed | --split | --group-regex | --table | --jobs | --repeats | --min-score | --cluster | --train-size | --slices) return ;;
        *)
            case ${before[1]} in
                generate) names='--out --data --include --exclude --label-regex --path-column --label-column --split-column --skip-unreadable --count --seed --split --group-by --group-regex --metric --format --table --quiet --force --jobs --help' ;;
                show) names='--repr --try --ascii --out --data --include --exclude --label-regex --path-column --label-column --split-column --skip-unreadable --count --recipe --seed --split --group-by --group-regex --metric --fail-on --format --table --quiet --force --jobs --help' ;;
                normalize) names='--repr --probe --out --data --include --exclude --label-regex --path-column --label-column --split-column --skip-unreadable --count --recipe --seed --split --group-by --group-regex --repeats --metric --min-score --fail-on --against --format --table --quiet --force --jobs --cluster --help' ;;
                sweep) names='--repr --probe --save --data --include --exclude --label-regex --path-column --label-column --split-column --skip-unreadable --count --recipe --seed --split --group-by --group-regex --repeats --metric --min-score --fail-on --against --format --table --quiet --force --jobs --cluster --help' ;;
                augment) names='--try --repr --probe --train-size --slices --save --export --out --data --include --exclude --label-regex --path-column --label-column --split-column --skip-unreadable --count --recipe --seed --split --group-by --group-regex --repeats --metric --min-score --fail-on --against --format --table --quiet --force --jobs --cluster --help' ;;
                report) names='--try --out --data --include --exclude --label-regex --path-column --label-column --split-column --skip-unreadable --count --recipe --seed --split --group-by --group-regex --repeats --metric --min-score --fail-on --against --format --table --quiet --force --jobs --cluster --help' ;;
                *) names='generate show normalize sweep augment report --help --version' ;;
            esac ;;
    esac
    # Only the name after the last comma, slash or plus is completed, and Bash replaces only what follows a colon.
    local last=${word##*[,/+]}
    local kept=${word%"$last"}
    [[ $COMP_WORDBREAKS == *:* ]] && kept=${kept##*:}
    COMPREPLY=($(compgen -P "$kept" -W "$names" -- "$last"))
    [[ $option == --repr || $option == --try ]] && compopt -o nospace 2>/dev/null
    return 0
}

complete -F _cvlesson cvlesson
