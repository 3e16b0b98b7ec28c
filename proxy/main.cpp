#include "proxy/cli/commands.hpp"

int main(int argc, char** argv) { return proxy::cli::run(argc, argv); }
