from lowtide.status import Problems


def test_a_repeated_problem_neither_floods_nor_hides_the_next_client():
    problems = Problems()
    assert [client for client in "aaabacdefg" if problems.is_news(client, "NaN")] == [*"abcde"]
    assert problems.is_news("g", "timed out")
