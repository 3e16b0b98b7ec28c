# Turns the table of keys in configuration.md into roff, for sdproxy.toml(5).
/^## Keys/,/^## Access rules/!d
/^\| `/!d
s/\\/\\e/g
s/\[([^][]+)\]\(([a-z-]+\.md)[^)]*\)/\1 (\2)/g
s/\[([^][]+)\]\(#[^)]*\)/\1/g
s/`([^`]+)`/\\fB\1\\fR/g
s/\*\*([^*]+)\*\*/\\fB\1\\fR/g
s/^\| ([^|]+) \| ([^|]+) \| ?([^|]*)\|$/.TP\n\1 (default: \2)\n\\\&\3/
