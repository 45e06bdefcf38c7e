from ctsyn_core.cli import main

main()
