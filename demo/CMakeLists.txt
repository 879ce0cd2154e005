add_executable(stream_flights stream_flights.c)
target_link_libraries(stream_flights PRIVATE puku::puku)
