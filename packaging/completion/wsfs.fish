# fish completion for wsfs. Subcommands and options are read from --help.

function __wsfs_workspaces
    wsfs list --names 2>/dev/null
end

function __wsfs_steps
    set -l named (string match -r -- ' (?:-w ?|--workspace[= ])([\w.-]+)' (commandline -p))
    wsfs history --names --workspace=$named[2] 2>/dev/null
end

function __wsfs_profiles
    set -l config ~/.config
    set -q XDG_CONFIG_HOME; and set config $XDG_CONFIG_HOME
    set -l own $config/wsfs/profiles/*
    printf '%s\n' claude codex copilot gemini opencode pi agent-settings none (string replace -r '.*/' '' -- $own)
end

# Prints the words of the sandboxed command so far, and fails while it has not begun.
function __wsfs_command
    set -l words (commandline -opc)
    contains -- "$words[2]" run check enter new; or return
    set -l names (count (string match -r '^(?:enter|new)$' -- $words[2]))
    set -e words[1..2]
    while set -q words[1]
        if test $words[1] = --
            string join \n -- $words[2..]
            return 0
        else if contains -- $words[1] $__wsfs_takes_value
            set -q words[2]; or return
            set -e words[1]
        else if not string match -q -- '-*' $words[1]
            test $names = 0; and printf '%s\n' $words; and return
            set names 0
        end
        set -e words[1]
    end
    test $names = 0; and not string match -q -- '-*' (commandline -ct)
end

function __wsfs_in
    set -l words (commandline -opc)
    contains -- "$words[2]" $argv; and not __wsfs_command >/dev/null
end

function __wsfs_add_option -a subcommand short long value about
    set -l flags -l $long
    test -n "$short"; and set -a flags -s $short
    test -n "$value"; and set -ga __wsfs_takes_value --$long -$short
    switch $long=$value
        case '*=DIR'
            set -a flags -xa '(__fish_complete_directories)'
        case '*=FILE' '*=PATH'
            set -a flags -rF
        case 'workspace=*'
            set -a flags -xa '(__wsfs_workspaces)'
        case 'profile=*' 'include=*'
            set -a flags -xa '(__wsfs_profiles)'
        case 'from=*'
            set -a flags -xa '(git for-each-ref --format="%(refname:short)" 2>/dev/null)'
        case 'to=*'
            set -a flags -xa '(__wsfs_steps)'
        case 'start=*'
            set -a flags -xa 'link real'
        case 'net=*'
            set -a flags -xa 'host none profile'
        case 'git-remote=*'
            set -a flags -xa 'fetch push'
        case 'no-guard=*'
            set -a flags -xa 'git-config git-hooks git-objects git-refs git-stash nested-repos path'
        case 'env=*'
            set -a flags -xa '(set --names --export)'
        case '*='
        case '*'
            set -a flags -x
    end
    complete -c wsfs -n "__wsfs_in $subcommand" $flags -d $about
end

complete -c wsfs -f
complete -c wsfs -n __fish_is_first_arg -l help -l version
wsfs --help | string replace -rf '^  ([a-z]+) +' '$1 ' | while read -l subcommand about
    complete -c wsfs -n __fish_is_first_arg -a $subcommand -d $about
    wsfs $subcommand --help | string replace -rf '^  (?:-(.), )?--([a-z-]+)=?(\S*) +' '$1|$2|$3|' |
        while read -ld '|' short long value text
            __wsfs_add_option $subcommand "$short" $long "$value" $text
        end
end

complete -c wsfs -n '__wsfs_in enter archive rm' -a '(__wsfs_workspaces)'
complete -c wsfs -n '__wsfs_in mount umount' -a '(__fish_complete_directories)'
complete -c wsfs -n '__wsfs_in explain diff undo accept discard' -F
complete -c wsfs -n '__wsfs_command >/dev/null' \
    -a '(complete -C (string join " " -- (__wsfs_command | string escape) (commandline -ct)))'
