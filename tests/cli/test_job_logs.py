from cli.job_logs import for_terminal


def test_a_log_may_colour_a_terminal_and_no_more():
    line = "\x1b[31mé\x1b[0m\t\x1b]0;title\x07\x9b\r\n".encode()
    assert for_terminal(line).decode() == "\x1b[31mé\x1b[0m\t\\x1b]0;title\\x07\\x9b\r\n"
