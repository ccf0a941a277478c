foreach name : ['config', 'edit', 'index', 'object', 'refs', 'signable', 'validate']
  executable('fuzz-git-' + name, name + '.c',
    c_args: strict, link_args: '-fsanitize=fuzzer', dependencies: policy)
endforeach
