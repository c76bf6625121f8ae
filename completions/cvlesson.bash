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
        --model) names='auto none' ;;
        --group-by) names='auto none size' ;;
        --metric) names='accuracy balanced' ;;
        --format) names='table json csv markdown' ;;
        --table) names='data image pixel_values classes sizes channels skipped accuracy differences gates candidates gain views coverage predictions batch decisions result advice learning_curve per_class broken labels slices benefit policy confirmation left_out augmentation_gain leak duplicates groups conflicts shortcuts shift review faults quality mislabelled label_noise overlaps' ;;
        --probe) names='mean nearest linear kernel pretrained handcrafted stack conv threshold' ;;
        --repr) names='blur median gradient hog center standardize channel-norm pca whiten zca raw scale norm gray invert otsu equalize clahe letterbox resize pool crop deskew centre-crop' ;;
        --try) names='shift hflip vflip rot90 rot180 jitter translate rotate shear zoom resized-crop erase cutout brightness exposure contrast color-jitter retone grayscale noise blur invert' ;;
        --fail-on) names='leak shortcut unreviewed break' ;;
        --experiment) names='leak size' ;;
        --export) names='albumentations torchvision' ;;
        --out | --data | --decisions | --cache | --save-split | --recipe | --against | --save | --policy)
            compopt -o default 2>/dev/null
            return ;;
        --include | --exclude | --label-regex | --path-column | --label-column | --split-column | --encoding | --count | --seed | --split | --group-regex | --jobs | --cluster | --repeats | --min-score | --train-size | --slices) return ;;
        *)
            case ${before[1]} in
                generate) names='--out --data --include --exclude --label-regex --path-column --label-column --split-column --encoding --skip-unreadable --decisions --count --model --cache --seed --split --group-by --group-regex --metric --save-split --format --table --details --quiet --force --jobs --cluster --help' ;;
                show) names='--probe --values --ascii --out --repr --try --recipe --data --include --exclude --label-regex --path-column --label-column --split-column --encoding --skip-unreadable --decisions --count --model --cache --seed --split --group-by --group-regex --metric --save-split --fail-on --format --table --details --quiet --force --jobs --cluster --help' ;;
                normalize) names='--out --repr --probe --recipe --data --include --exclude --label-regex --path-column --label-column --split-column --encoding --skip-unreadable --decisions --count --model --cache --seed --split --group-by --group-regex --repeats --metric --save-split --min-score --fail-on --against --format --table --details --quiet --force --jobs --cluster --help' ;;
                sweep) names='--save --repr --probe --recipe --data --include --exclude --label-regex --path-column --label-column --split-column --encoding --skip-unreadable --decisions --count --model --cache --seed --split --group-by --group-regex --repeats --metric --save-split --min-score --fail-on --against --format --table --details --quiet --force --jobs --cluster --help' ;;
                augment) names='--policy --train-size --slices --experiment --save --export --out --repr --probe --try --recipe --data --include --exclude --label-regex --path-column --label-column --split-column --encoding --skip-unreadable --decisions --count --model --cache --seed --split --group-by --group-regex --repeats --metric --save-split --min-score --fail-on --against --format --table --details --quiet --force --jobs --cluster --help' ;;
                report) names='--out --save --try --recipe --data --include --exclude --label-regex --path-column --label-column --split-column --encoding --skip-unreadable --decisions --count --model --cache --seed --split --group-by --group-regex --repeats --metric --save-split --min-score --fail-on --against --format --table --details --quiet --force --jobs --cluster --help' ;;
                predict) names='--out --data --include --exclude --label-regex --path-column --label-column --split-column --encoding --skip-unreadable --decisions --count --model --cache --seed --split --metric --min-score --fail-on --against --format --table --details --quiet --force --jobs --cluster --help' ;;
                *) names='generate show normalize sweep augment report predict --help --version' ;;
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
