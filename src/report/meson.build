headers += files('../../include/baton/report.h')
sources += files(
  'csv.c',
  'details.c',
  'devices.c',
  'draw.c',
  'export/check.c',
  'export/command.c',
  'export/deepspeed.c',
  'export/dot.c',
  'export/export.c',
  'export/job.c',
  'export/launch.c',
  'export/megatron.c',
  'export/megatron_model.c',
  'export/pipedream.c',
  'export/torch.c',
  'export/torchtitan.c',
  'export/torchtitan_model.c',
  'inputs.c',
  'page.c',
  'report.c',
  'run.c',
  'run_history.c',
  'run_text.c',
  'speedup/csv.c',
  'speedup/headline.c',
  'speedup/launch.c',
  'speedup/methods.c',
  'speedup/scaling.c',
  'speedup/speedup.c',
  'speedup/study.c',
  'speedup/text.c',
  'speedup/usual.c',
  'speedup/what_if.c',
  'summary.c',
  'text.c',
  'timeline.c',
  'trace.c',
  'words.c',
)

# The page's files become C strings. Meson configures again whenever one of them changes.
page_files = {
  'PAGE_TEMPLATE': ['page.html'],
  'PAGE_STYLE': ['page.css'],
  'PAGE_SCRIPT': [
    'base.js',
    'charts.js',
    'timeline.js',
    'plan.js',
    'speedup.js',
    'answer.js',
    'scaling.js',
    'run.js',
    'main.js',
  ],
}
assets = configuration_data()
foreach macro, names : page_files
  text = ''
  foreach name : names
    text += import('fs').read('page' / name)
  endforeach
  foreach special : ['\\', '"', '?']
    text = text.replace(special, '\\' + special)
  endforeach
  assets.set(macro, '"' + text.replace('\n', '\\n') + '"')
endforeach
configure_file(output: 'assets.h', configuration: assets)
