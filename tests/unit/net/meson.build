foreach name : ['address', 'confine', 'host', 'http', 'connection', 'upstream']
  test('net ' + name,
    executable('test-net-' + name, 'test_' + name + '.c', dependencies: [proxy, cmocka]))
endforeach
test('net plan', executable('test-net-plan', 'test_plan.c', dependencies: [launcher, cmocka]))
