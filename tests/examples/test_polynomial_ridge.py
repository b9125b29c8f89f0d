from examples import polynomial_ridge


def test_ridge_beats_both_the_line_and_the_free_polynomial(tmp_path):
    line, free, ridge = polynomial_ridge.main(["--output", str(tmp_path / "picture.png")])
    assert ridge < 0.7 * min(line, free)
    assert (tmp_path / "picture.png").stat().st_size
