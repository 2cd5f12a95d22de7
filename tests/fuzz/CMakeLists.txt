# The `fuzz` preset makes a libFuzzer program of each target. Other builds only compile them, so that they do not rot.
function(add_fuzzer name)
  if(SCN_SANITIZE MATCHES fuzzer)
    add_executable(fuzz_${name} ${name}.cpp entry.cpp)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${name} OBJECT ${name}.cpp entry.cpp)
  endif()
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
endfunction()

add_fuzzer(scenario derive)
add_fuzzer(evidence evidence)
add_fuzzer(report compare)
