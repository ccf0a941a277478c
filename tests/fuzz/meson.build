foreach name : ['rulefile', 'pattern']
  executable('fuzz-' + name, name + '.c',
    c_args: strict, link_args: '-fsanitize=fuzzer', dependencies: policy)
endforeach
foreach name : ['check-record', 'request']
  executable('fuzz-' + name, name + '.c',
    c_args: strict, link_args: '-fsanitize=fuzzer', dependencies: launcher)
endforeach

executable('fuzz-history', 'history.c',
  c_args: strict, link_args: '-fsanitize=fuzzer', dependencies: fs)

subdir('git')
subdir('net')
