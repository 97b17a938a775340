# meson's own search knows Open MPI, but not MPICH.
if get_option('mpi') != 'auto'
  mpi_dep = dependency(get_option('mpi'))
else
  mpi_dep = dependency('mpi', language: 'c', required: false)
  if not mpi_dep.found()
    mpi_dep = dependency('mpich', not_found_message: 'Install Open MPI or MPICH, or set -Dmpi')
  endif
endif
deps += mpi_dep
headers += files(
  '../../include/baton/measure.h',
  '../../include/baton/optimizer.h',
  '../../include/baton/team.h',
  '../../include/baton/train.h',
)
sources += files(
  'engine.c',
  'evaluate.c',
  'execute.c',
  'optimizer.c',
  'outline.c',
  'preference.c',
  'rounded_weights.c',
  'routine.c',
  'weights.c',
)
foreach folder : ['measure', 'planning', 'program', 'ranks', 'saving', 'shards', 'train']
  subdir(folder)
endforeach
