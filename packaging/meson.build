install_headers(headers, subdir: 'baton')
