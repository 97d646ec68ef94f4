from svmtune.cli.app import main

main()
