# Run as a script: fills the options of TEMPLATE in from BINARY's --help, and writes OUTPUT.
execute_process(COMMAND "${BINARY}" --help OUTPUT_VARIABLE help COMMAND_ERROR_IS_FATAL ANY)
string(REGEX REPLACE "^.*\nOptions:(.*)\nSubcommands:.*$" "\\1" OPTIONS "${help}")
string(REGEX REPLACE "\n([A-Z][^\n]*):" "\n.SS \\1" OPTIONS "${OPTIONS}")
string(REGEX REPLACE "\n  (-[^ \n]+( [^ \n]+)?)[ \n]+" "\n.TP\n.B \\1\n" OPTIONS "${OPTIONS}")
string(REGEX REPLACE "\n+" "\n" OPTIONS "${OPTIONS}")
string(REPLACE "-" "\\-" OPTIONS "${OPTIONS}")
string(STRIP "${OPTIONS}" OPTIONS)
configure_file("${TEMPLATE}" "${OUTPUT}" @ONLY)
