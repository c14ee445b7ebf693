# The library's text becomes C strings. Meson configures again when a file that it read changes.
library_text = configuration_data()
foreach name : ['nn', 'optim']
  text = import('fs').read(name + '.mir').replace('\\', '\\\\').replace('"', '\\"').replace('?', '\\?')
  library_text.set('LKS_LIBRARY_' + name.to_upper(), '"' + text.replace('\n', '\\n') + '"')
endforeach
configure_file(output: 'text.h', configuration: library_text)
