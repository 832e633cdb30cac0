project('mesonext', 'c', 'cuda', version: '0.5')
import('python').find_installation(pure: false).extension_module(
  'mesonext', 'module.c', 'kernel.cu', dependencies: dependency('cuda'), install: true,
)
