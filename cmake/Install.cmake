# What ships. The status page goes inside the program, and the rest beside it.
include(${PROJECT_SOURCE_DIR}/src/server/page/Embed.cmake)
