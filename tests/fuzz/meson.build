foreach name : ['rulefile', 'pattern']
  executable('fuzz-' + name, name + '.c',
    c_args: strict, link_args: '-fsanitize=fuzzer', dependencies: policy)
endforeach
executable('fuzz-request', 'request.c',
  c_args: strict, link_args: '-fsanitize=fuzzer', dependencies: launcher)

subdir('git')
subdir('net')
