sources += files(
  'advisor.c',
  'correction.c',
  'evidence.c',
  'move.c',
  'proposal.c',
  'run_plan.c',
  'search_job.c',
  'stopwatch.c',
)
