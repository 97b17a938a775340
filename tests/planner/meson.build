unit_tests += {
  'planner': files('problems.c', 'test_commands.c', 'test_pitfalls.c', 'test_properties.c',
                   'test_schedules.c', 'test_search.c', 'test_simulator.c'),
}
