project('wsfs', 'c',
  version: '0.2.0',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'])

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-D_FILE_OFFSET_BITS=64',
  '-DFUSE_USE_VERSION=312',
  '-DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_72',
  '-DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_72',
  '-DWSFS_VERSION="@0@"'.format(meson.project_version()),
  '-fstack-protector-strong',
  language: 'c')

strict = cc.get_supported_arguments(
  '-Wshadow', '-Wformat=2', '-Wundef', '-Wvla', '-Wwrite-strings', '-Wpointer-arith',
  '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wold-style-definition',
  '-Wimplicit-fallthrough', '-Wconversion', '-Wno-sign-conversion', '-Wduplicated-cond')
if cc.get_id() == 'clang' and cc.version().version_compare('< 15')
  strict += '-Wno-unused-variable' # it counts a lock held by g_autoptr as unused
endif

top = include_directories('.')
glib = dependency('glib-2.0', version: '>= 2.72', include_type: 'system')
fuse = dependency('fuse3', version: '>= 3.14', include_type: 'system')
json = dependency('json-c', include_type: 'system')
seccomp = dependency('libseccomp', include_type: 'system')
zlib = dependency('zlib', include_type: 'system')
threads = dependency('threads')
xxhash = dependency('libxxhash', version: '>= 0.8', include_type: 'system')

# Declared in every build, so that clang-tidy knows its flags.
tsan = static_library('tsan', 'tests/tsan.c', dependencies: [glib, fuse], build_by_default: false)
if get_option('b_sanitize') == 'thread'
  wrapped = ['g_mutex_lock', 'g_mutex_unlock', 'g_atomic_rc_box_release_full', 'fuse_reply_data',
    'fuse_session_process_buf']
  fuse = declare_dependency(dependencies: fuse, link_with: tsan,
    link_args: '-Wl,--wrap=' + ',--wrap='.join(wrapped))
endif

subdir('policy')
subdir('fs')
subdir('launcher')
subdir('packaging')
subdir('tests')
