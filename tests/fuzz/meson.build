foreach name : ['rulefile', 'pattern']
  executable('fuzz-' + name, name + '.c',
    c_args: strict, link_args: '-fsanitize=fuzzer', dependencies: policy)
endforeach
foreach name : ['check-record', 'released', 'request']
  executable('fuzz-' + name, name + '.c',
    c_args: strict, link_args: '-fsanitize=fuzzer', dependencies: launcher)
endforeach

foreach name : ['history', 'held-table']
  executable('fuzz-' + name, name + '.c',
    c_args: strict, link_args: '-fsanitize=fuzzer', dependencies: fs)
endforeach

subdir('git')
subdir('net')
