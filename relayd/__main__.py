from relayd.cli import main

main(prog_name="relayd")
