#compdef wsfs
# zsh completion for wsfs. Subcommands and options are read from --help.

_wsfs_workspaces() {
    compadd "$@" -- ${(f)"$(wsfs list --names 2>/dev/null)"}
}

_wsfs_refs() {
    compadd "$@" -- ${(f)"$(git for-each-ref --format='%(refname:short)' 2>/dev/null)"}
}

_wsfs_steps() {
    local named=${opt_args[-w]:-$opt_args[--workspace]}
    compadd "$@" -- ${(f)"$(wsfs history --names ${named:+--workspace=$named} 2>/dev/null)"}
}

_wsfs_profiles() {
    compadd "$@" -- claude codex copilot gemini opencode pi agent-settings none ${XDG_CONFIG_HOME:-$HOME/.config}/wsfs/profiles/*(N:t)
}

local line MATCH MBEGIN MEND
local -a specs match mbegin mend

if (( CURRENT == 2 )); then
    specs=(${(f)"$(wsfs --help | sed -nE 's/^  ([a-z]+) +/\1:/p')"})
    _describe subcommand specs || compadd -- --help --version
    return
fi

local -A values=(
    DIR '_files -/'
    FILE _files
    PATH _files
    --workspace _wsfs_workspaces
    --profile _wsfs_profiles
    --include _wsfs_profiles
    --from _wsfs_refs
    --to _wsfs_steps
    --start '(link real)'
    --net '(host none profile)'
    --git-remote '(fetch push)'
    --no-guard '(git-config git-hooks git-objects git-refs git-stash nested-repos path)'
    --env '_parameters -g "*export*"'
)

for line in ${(f)"$(wsfs $words[2] --help 2>/dev/null)"}; do
    [[ $line =~ '^  ((-.), )?(--[a-z-]+)(=([^ ]+))? +(.*)' ]] || continue
    local short=$match[2] long=$match[3] value=$match[5] about="[${match[6]//[][]/}]"
    [[ -z $value ]] || about+=":${value//:/\\:}:${values[$long]:-${values[$value]:- }}"
    specs+=("*$long${value:+=}$about" ${short:+"*$short$about"})
done

case $words[2] in
run | check) specs+=('(-)1:command:_command_names -e' '*::argument:_normal') ;;
enter) specs+=('1:workspace:_wsfs_workspaces' '*:::command:_normal') ;;
new) specs+=('1:name: ' '*:::command:_normal') ;;
archive | rm) specs+=('1:workspace:_wsfs_workspaces') ;;
mount | umount) specs+=('1:directory:_files -/') ;;
explain | diff | undo | accept | discard) specs+=('*:path:_files') ;;
esac

shift words
(( CURRENT-- ))
_arguments -S $specs
