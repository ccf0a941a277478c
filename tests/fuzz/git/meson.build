foreach name : ['config', 'edit', 'index', 'object', 'refs', 'signable', 'validate']
  executable('fuzz-git-' + name, name + '.c', link_args: '-fsanitize=fuzzer', dependencies: policy)
endforeach
