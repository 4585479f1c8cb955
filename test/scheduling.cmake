# ctest reads this once it has listed the tests. They run side by side, with these exceptions.
foreach(test IN LISTS lamina_tests_TESTS)
  # These have timeouts of a few seconds, measure the machine, or need all of its memory or cores.
  if(test MATCHES "^(RankFaults|Slow(Network|Threading|ReadyJobs|OperatorCases|Gpu))\\.|TooLarge|MemoryThatRunsOut")
    set_tests_properties(${test} PROPERTIES RUN_SERIAL ON)
  endif()
  if(test MATCHES "/gpu$|Gpu\\.")
    set_tests_properties(${test} PROPERTIES RESOURCE_LOCK gpu)
  endif()
  # It trains for 14 minutes on two slow cores.
  if(test MATCHES "^SlowReadyJobs\\.TheCharacterModel")
    set_tests_properties(${test} PROPERTIES TIMEOUT 3600)
  endif()
endforeach()
