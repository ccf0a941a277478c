foreach name : ['config', 'index', 'validate']
  executable('fuzz-git-' + name, name + '.c', link_args: '-fsanitize=fuzzer', dependencies: policy)
endforeach
