def test_damaged_records_give_legal_games_or_value_errors(run_python, tmp_path):
    run_python(f"""
        from research_lib.shogi.tests import fuzz
        fuzz.cap(seconds=60, more_bytes=2**28)
        counts = fuzz.outcomes(fuzz.mutants(seed=0, count=3000), {str(tmp_path / "mutant")!r})
        assert min(counts["read"], counts["refused"]) > 300, counts
        assert fuzz.outcomes(fuzz.long_runs(), {str(tmp_path / "run")!r})["refused"] > 30
    """)
