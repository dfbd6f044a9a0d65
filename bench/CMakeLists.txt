file(GLOB lab_sources CONFIGURE_DEPENDS lab/*.c)
add_executable(curfew-lab ${lab_sources})
target_link_libraries(curfew-lab PRIVATE curfew_core)

# curfew-lab looks for its scenarios and configurations beside itself, and then under ../share/curfew/lab.
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/lab-data SYMBOLIC)
install(TARGETS curfew-lab)
install(DIRECTORY proxies scenarios DESTINATION share/curfew/lab)
