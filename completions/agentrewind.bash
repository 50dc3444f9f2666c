# Completion of agentrewind for bash 3.2 and later. Written by scripts/generate.py.

# Sets `words` to those up to the cursor, as typed: bash also cuts them at = : and @.
_agentrewind_words() {
    local line=${COMP_LINE:0:COMP_POINT} word
    for word in "${COMP_WORDS[@]:0:COMP_CWORD+1}"; do
        if [[ ${#words[@]} -eq 0 || $line == [[:space:]]* ]]; then words+=(""); fi
        line=${line#"${line%%[![:space:]]*}"}
        word=${word:0:${#line}}
        words[${#words[@]}-1]+=$word
        line=${line:${#word}}
    done
}

# Sets `flags`, `choices` and `asked` for the command `name`, after the word `previous`.
_agentrewind_offers() {
    case $name in
    demo)
        flags='--dir --help'
        case $previous in
        --dir) flags= choices='' asked= ;;
        *) choices='' asked= ;;
        esac ;;
    quickstart)
        flags='--kind --lang --format --manager --out --force --help'
        case $previous in
        --kind) flags= choices='codec loader' asked= ;;
        --lang) flags= choices='python js ts shell' asked= ;;
        --format) flags= choices='markdown ts' asked= ;;
        --manager) flags= choices='npm pnpm yarn bun' asked= ;;
        --out) flags= choices='' asked= ;;
        *) choices='openai openai-compatible openrouter anthropic gemini client skill plugin' asked= ;;
        esac ;;
    record)
        flags='--id --force --tag --redact --intercept --env --stdin --no-stdin --stdout --no-stdout --entropy --no-entropy --workspace --no-workspace --upstream --store --json --help'
        case $previous in
        --id|--tag|--redact|--intercept|--env|--workspace|--upstream|--store) flags= choices='' asked= ;;
        *) choices='' asked= ;;
        esac ;;
    replay)
        flags='--drift --speed --allow-host --break --report --upstream --isolation --trust -y --yes --store --session --pick --json --help'
        case $previous in
        --drift) flags= choices='strict warn passthrough' asked= ;;
        --speed|--allow-host|--report|--upstream|--store|--session|--pick) flags= choices='' asked= ;;
        --break) flags= choices='' asked=breaks ;;
        --isolation) flags= choices='sandbox copy none' asked= ;;
        *) choices='' asked=sessions ;;
        esac ;;
    serve)
        flags='--record --replay --port --host --id --force --tag --redact --intercept --upstream --drift --speed --allow-host --report --store --json --help'
        case $previous in
        --replay) flags= choices='' asked=sessions ;;
        --port|--host|--id|--tag|--redact|--intercept|--upstream|--speed|--allow-host|--report|--store) flags= choices='' asked= ;;
        --drift) flags= choices='strict warn passthrough' asked= ;;
        *) choices='' asked= ;;
        esac ;;
    ignore)
        flags='--path --mask --tool --learn --store --json --help'
        case $previous in
        --path|--tool|--store) flags= choices='' asked= ;;
        --mask) flags= choices='uuid time tmp cwd' asked= ;;
        --learn) flags= choices='' asked=sessions ;;
        *) choices='' asked= ;;
        esac ;;
    exec)
        flags='--name --stdin --lane --help'
        case $previous in
        --name|--lane) flags= choices='' asked= ;;
        *) choices='' asked= ;;
        esac ;;
    draw)
        flags='--lane --json --help'
        case $previous in
        --lane) flags= choices='' asked= ;;
        *) choices='uuid clock random env' asked= ;;
        esac ;;
    note)
        flags='--data --lane --help'
        case $previous in
        --data|--lane) flags= choices='' asked= ;;
        *) choices='' asked= ;;
        esac ;;
    checkpoint)
        flags='--lane --help'
        case $previous in
        --lane) flags= choices='' asked= ;;
        *) choices='' asked= ;;
        esac ;;
    mcp)
        flags='--name --help'
        case $previous in
        --name) flags= choices='' asked= ;;
        *) choices='' asked= ;;
        esac ;;
    fork)
        flags='--step --at --from-step --site --checkpoint --index --system --system-file --append-system --replace --say --model --only-here --reply --tool-result --inject --tool-miss --no-run --dry-run --check-provider --provider --base-url --base-url-env --api-key-env --app-url --app-title --app-categories --upstream --id --force --report --allow-host --isolation --trust -y --yes --store --session --pick --json --help'
        case $previous in
        --step|--at|--from-step|--index|--system|--system-file|--append-system|--replace|--say|--model|--reply|--tool-result|--provider|--base-url|--base-url-env|--api-key-env|--app-url|--app-title|--app-categories|--upstream|--id|--report|--allow-host|--store|--session|--pick) flags= choices='' asked= ;;
        --site) flags= choices='' asked=sites ;;
        --checkpoint) flags= choices='' asked=checkpoints ;;
        --inject) flags= choices='429 500 disconnect' asked= ;;
        --tool-miss) flags= choices='error stub live' asked= ;;
        --isolation) flags= choices='sandbox copy none' asked= ;;
        *) choices='' asked=sessions ;;
        esac ;;
    search)
        flags='--step --at --from-step --site --checkpoint --index --candidate --append-system --replace --say --actions --model --only-here --goal-contains --goal-regex --goal-regex-flags --goal-json --goal-tool --goal-command --scorer --judge --judge-model --judge-provider --pass-score --branch-pass-score --strategy --max-depth --beam-width --exploration-weight --puct-exploration --max-rollouts --max-tokens --stop-score --seed --best-branch-by --concurrency --retry-attempts --retry-base-delay-ms --rate-limit --timeout --max-calls --executor --tool-miss --no-run --dry-run --check-provider --provider --base-url --base-url-env --api-key-env --app-url --app-title --app-categories --upstream --allow-host --isolation --trust -y --yes --store --session --pick --json --help'
        case $previous in
        --step|--at|--from-step|--index|--candidate|--append-system|--replace|--say|--actions|--model|--goal-contains|--goal-regex|--goal-regex-flags|--goal-json|--goal-tool|--goal-command|--scorer|--judge|--judge-model|--judge-provider|--pass-score|--branch-pass-score|--max-depth|--beam-width|--exploration-weight|--puct-exploration|--max-rollouts|--max-tokens|--stop-score|--seed|--concurrency|--retry-attempts|--retry-base-delay-ms|--rate-limit|--timeout|--max-calls|--executor|--provider|--base-url|--base-url-env|--api-key-env|--app-url|--app-title|--app-categories|--upstream|--allow-host|--store|--session|--pick) flags= choices='' asked= ;;
        --site) flags= choices='' asked=sites ;;
        --checkpoint) flags= choices='' asked=checkpoints ;;
        --strategy) flags= choices='beam monte-carlo ucb mcts alpha-zero' asked= ;;
        --best-branch-by) flags= choices='mean lower-confidence-bound pass-rate' asked= ;;
        --tool-miss) flags= choices='error stub live' asked= ;;
        --isolation) flags= choices='sandbox copy none' asked= ;;
        *) choices='report promote' asked=sessions ;;
        esac ;;
    'search report')
        flags='--store --json --help'
        case $previous in
        --store) flags= choices='' asked= ;;
        *) choices='' asked= ;;
        esac ;;
    'search promote')
        flags='--id --out --tag --force --store --json --help'
        case $previous in
        --id|--out|--tag|--store) flags= choices='' asked= ;;
        *) choices='' asked= ;;
        esac ;;
    bisect)
        flags='--check --goal-contains --goal-regex --goal-regex-flags --goal-json --goal-tool --goal-command --scorer --judge --judge-model --judge-provider --pass-score --branch-pass-score --confidence --max-forks --repeats --system --system-file --model --tool-miss --concurrency --retry-attempts --retry-base-delay-ms --rate-limit --timeout --max-calls --provider --base-url --base-url-env --api-key-env --app-url --app-title --app-categories --upstream --allow-host --isolation --trust -y --yes --store --session --pick --json --help'
        case $previous in
        --check|--goal-contains|--goal-regex|--goal-regex-flags|--goal-json|--goal-tool|--goal-command|--scorer|--judge|--judge-model|--judge-provider|--pass-score|--branch-pass-score|--confidence|--max-forks|--repeats|--system|--system-file|--model|--concurrency|--retry-attempts|--retry-base-delay-ms|--rate-limit|--timeout|--max-calls|--provider|--base-url|--base-url-env|--api-key-env|--app-url|--app-title|--app-categories|--upstream|--allow-host|--store|--session|--pick) flags= choices='' asked= ;;
        --tool-miss) flags= choices='error stub live' asked= ;;
        --isolation) flags= choices='sandbox copy none' asked= ;;
        *) choices='' asked=sessions ;;
        esac ;;
    compare)
        flags='--model --system --system-file --from --to --site --min-similarity --exit-code --concurrency --dry-run --check-provider --provider --base-url --base-url-env --api-key-env --app-url --app-title --app-categories --upstream --store --session --pick --json --help'
        case $previous in
        --model|--system|--system-file|--from|--to|--min-similarity|--concurrency|--provider|--base-url|--base-url-env|--api-key-env|--app-url|--app-title|--app-categories|--upstream|--store|--session|--pick) flags= choices='' asked= ;;
        --site) flags= choices='' asked=sites ;;
        *) choices='' asked=sessions ;;
        esac ;;
    verify)
        flags='--tag --shard -j --jobs --timeout --stdout --no-stdout --junit --update --redact --max-calls --executor --drift --speed --allow-host --report --upstream --isolation --trust -y --yes --store --json --help'
        case $previous in
        --tag|--shard|-j|--jobs|--timeout|--junit|--redact|--max-calls|--executor|--speed|--allow-host|--report|--upstream|--store) flags= choices='' asked= ;;
        --drift) flags= choices='strict warn passthrough' asked= ;;
        --isolation) flags= choices='sandbox copy none' asked= ;;
        *) choices='' asked=sessions ;;
        esac ;;
    list|ls)
        flags='--store --tag --json --help'
        case $previous in
        --store|--tag) flags= choices='' asked= ;;
        *) choices='' asked= ;;
        esac ;;
    logs)
        flags='--source --project --since --limit --all --json --help'
        case $previous in
        --source|--project|--since|--limit) flags= choices='' asked= ;;
        *) choices='' asked= ;;
        esac ;;
    inspect|timeline)
        flags='--store --session --pick --kind --filter --include-thinking --site --errors --live --from --to --turn --destructive --show-rollback --full-fingerprint --no-header --json --help'
        case $previous in
        --store|--session|--pick|--from|--to|--turn) flags= choices='' asked= ;;
        --kind) flags= choices='model_call http tool_call entropy checkpoint note message' asked= ;;
        --filter) flags= choices='bash edit write read mcp other message' asked= ;;
        --site) flags= choices='' asked=sites ;;
        *) choices='' asked=sessions ;;
        esac ;;
    context|prompt)
        flags='--store --session --pick --step --site --json --help'
        case $previous in
        --store|--session|--pick|--step) flags= choices='' asked= ;;
        --site) flags= choices='' asked=sites ;;
        *) choices='' asked=sessions ;;
        esac ;;
    tool)
        flags='--store --session --pick --step --name --index --json --help'
        case $previous in
        --store|--session|--pick|--step|--name|--index) flags= choices='' asked= ;;
        *) choices='' asked=sessions ;;
        esac ;;
    entropy)
        flags='--store --session --pick --step --source --index --json --help'
        case $previous in
        --store|--session|--pick|--step|--source|--index) flags= choices='' asked= ;;
        *) choices='' asked=sessions ;;
        esac ;;
    diff)
        flags='--store --session --pick --from --to --from-site --to-site --exit-code --fail-on-tool-change --fail-on-more-errors --max-token-growth --min-similarity --json --help'
        case $previous in
        --store|--session|--pick|--from|--to|--max-token-growth|--min-similarity) flags= choices='' asked= ;;
        --from-site|--to-site) flags= choices='' asked=sites ;;
        *) choices='' asked=sessions ;;
        esac ;;
    stats)
        flags='--all --source --project --since --store --session --pick --no-subagents --top --executor --json --help'
        case $previous in
        --source|--project|--since|--store|--session|--pick|--top|--executor) flags= choices='' asked= ;;
        *) choices='' asked=sessions ;;
        esac ;;
    grep)
        flags='-i --ignore-case -F --fixed-strings -l --first --limit --kind --filter --include-thinking --all --source --project --since --store --session --pick --json --help'
        case $previous in
        --limit|--source|--project|--since|--store|--session|--pick) flags= choices='' asked= ;;
        --kind) flags= choices='model_call http tool_call entropy checkpoint note message' asked= ;;
        --filter) flags= choices='bash edit write read mcp other message' asked= ;;
        *) choices='' asked=sessions ;;
        esac ;;
    tui)
        flags='--store --session --pick --kind --filter --include-thinking --help'
        case $previous in
        --store|--session|--pick) flags= choices='' asked= ;;
        --kind) flags= choices='model_call http tool_call entropy checkpoint note message' asked= ;;
        --filter) flags= choices='bash edit write read mcp other message' asked= ;;
        *) choices='' asked=sessions ;;
        esac ;;
    report)
        flags='--store --session --pick --out -o --open --force --redact --json --help'
        case $previous in
        --store|--session|--pick|--out|-o|--redact) flags= choices='' asked= ;;
        *) choices='' asked=sessions ;;
        esac ;;
    annotate)
        flags='--store --session --pick --step --author --severity --tag --remove --json --help'
        case $previous in
        --store|--session|--pick|--step|--author|--tag|--remove) flags= choices='' asked= ;;
        --severity) flags= choices='info warning error' asked= ;;
        *) choices='' asked=sessions ;;
        esac ;;
    rollback)
        flags='--store --session --pick --step --only-step --path --root --out --apply --revert --yes -y --json --help'
        case $previous in
        --store|--session|--pick|--step|--only-step|--path|--root|--out) flags= choices='' asked= ;;
        *) choices='' asked=sessions ;;
        esac ;;
    changes)
        flags='--store --session --pick --from --to --stat --json --help'
        case $previous in
        --store|--session|--pick|--from|--to) flags= choices='' asked= ;;
        *) choices='' asked=sessions ;;
        esac ;;
    blame)
        flags='--store --session --pick --json --help'
        case $previous in
        --store|--session|--pick) flags= choices='' asked= ;;
        *) choices='' asked=sessions ;;
        esac ;;
    checkout)
        flags='--step --store --session --pick --json --help'
        case $previous in
        --step|--store|--session|--pick) flags= choices='' asked= ;;
        *) choices='' asked=sessions ;;
        esac ;;
    hooks)
        flags=--help
        case $previous in
        *) choices='install status uninstall' asked= ;;
        esac ;;
    'hooks install')
        flags='--user --json --help'
        case $previous in
        *) choices='' asked= ;;
        esac ;;
    'hooks status')
        flags='--json --help'
        case $previous in
        *) choices='' asked= ;;
        esac ;;
    'hooks uninstall')
        flags='--user --json --help'
        case $previous in
        *) choices='' asked= ;;
        esac ;;
    resume)
        flags='--step --dir --no-run --store --session --pick --json --help'
        case $previous in
        --step|--dir|--store|--session|--pick) flags= choices='' asked= ;;
        *) choices='' asked=sessions ;;
        esac ;;
    doctor)
        flags='--store --session --pick --self-check-network --json --help'
        case $previous in
        --store|--session|--pick) flags= choices='' asked= ;;
        *) choices='' asked=sessions ;;
        esac ;;
    pack)
        flags='--store --session --pick --workspace --force --allow-secrets --json --help'
        case $previous in
        --store|--session|--pick) flags= choices='' asked= ;;
        *) choices='' asked=sessions ;;
        esac ;;
    unpack)
        flags='--force --max-size --json --help'
        case $previous in
        --max-size) flags= choices='' asked= ;;
        *) choices='' asked= ;;
        esac ;;
    gc)
        flags='--dry-run --forget --store --json --help'
        case $previous in
        --forget|--store) flags= choices='' asked= ;;
        *) choices='' asked= ;;
        esac ;;
    import)
        flags='--id --force --tag --redact --store --session --pick --json --help'
        case $previous in
        --id|--tag|--redact|--store|--session|--pick) flags= choices='' asked= ;;
        *) choices='' asked= ;;
        esac ;;
    export)
        flags='--format --out -o --force --redact --include-thinking --store --session --pick --json --help'
        case $previous in
        --format) flags= choices='jsonl markdown atif artrace aimock' asked= ;;
        --out|-o|--redact|--store|--session|--pick) flags= choices='' asked= ;;
        *) choices='' asked=sessions ;;
        esac ;;
    plugins)
        flags='--json --help'
        case $previous in
        *) choices=check asked= ;;
        esac ;;
    'plugins check')
        flags='--sample --json --help'
        case $previous in
        --sample) flags= choices='' asked= ;;
        *) choices='' asked= ;;
        esac ;;
    schema)
        flags='--json --help'
        case $previous in
        *) choices='annotate bisect blame bundle changes checkout compare config context diff doctor draw entropy events export export-line fork gc grep hooks-install hooks-status hooks-uninstall ignore import inspect journal list logs meta pack plugins plugins-check protocol record replay report resume rollback schema scorer-input search search-manifest search-promote search-report serve stats tool unpack verify' asked= ;;
        esac ;;
    completion)
        flags=--help
        case $previous in
        *) choices='bash zsh fish' asked= ;;
        esac ;;
    esac
}

_agentrewind() {
    local -a words=() typed=()
    local name previous current flags= choices= asked= word
    _agentrewind_words
    local last=$((${#words[@]} - 1))
    current=${words[last]} previous=${words[last-1]} name=${words[1]}
    COMPREPLY=()
    for word in "${words[@]:1:last-1}"; do
        [[ $word == -- ]] && return
        word=${word#[\"\']}
        typed+=("${word%[\"\']}")
    done
    if [[ $current == --*=* ]]; then previous=${current%%=*} current=${current#*=}; fi
    if ((last > 2)); then
        case "$name ${words[2]}" in 'search report'|'search promote'|'hooks install'|'hooks status'|'hooks uninstall'|'plugins check') name="$name ${words[2]}" ;; esac
    fi
    if ((last == 1)); then flags='--help --version' choices='demo quickstart record replay serve ignore exec draw note checkpoint mcp fork search bisect compare verify list logs inspect context tool entropy diff stats grep tui report annotate rollback changes blame checkout hooks resume doctor pack unpack gc import export plugins schema completion'; else _agentrewind_offers; fi
    if [[ $current == -* ]]; then choices=$flags asked=; fi

    # A name from a session is only ever quoted, never expanded. Bash replaces just $2, the end of the word.
    local kept=$((${#current} - ${#2}))
    while IFS= read -r word; do
        [[ -n $word ]] || continue
        if [[ $current == [\"\']* ]]; then
            [[ $word == "${current:1}"* && $word != *[\"\'\$\`\\!]* ]] && COMPREPLY+=("$word")
        else
            printf -v word %q "$word"
            [[ $word == "$current"* ]] && COMPREPLY+=("${word:kept>0?kept:0}")
        fi
    done < <(
        IFS=' '
        printf '%s\n' $choices
        [[ -z $asked ]] || "${1/#\~\//$HOME/}" completion bash --values "$asked" -- "${typed[@]}" 2>/dev/null
    )
    return 0
}

# Where nothing is offered, bash completes file names.
complete -o default -F _agentrewind agentrewind arw
