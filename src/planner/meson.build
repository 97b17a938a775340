sources += files(
  'baselines.c', 'bound.c', 'chain.c', 'dealing.c', 'describe.c', 'estimate.c', 'ordering.c',
  'passes.c', 'paths.c', 'pipeline.c', 'price.c', 'problem.c', 'schedules.c', 'simulator.c', 'sync.c',
  'timeline.c', 'traffic.c',
  'search/moves.c', 'search/node_orders.c', 'search/notes.c', 'search/partition.c',
  'search/planner.c', 'search/pool.c', 'search/recipes.c', 'search/seeds.c', 'search/rules.c', 'search/search.c', 'search/space.c',
  'search/tidy.c', 'search/walk.c')
