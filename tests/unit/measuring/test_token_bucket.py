from rigbench.measuring.token_bucket import TokenBucket


def test_a_bucket_allows_a_burst_and_then_its_rate():
    bucket = TokenBucket(burst=3, per_second=1)
    assert [bucket.take(10) for _ in range(4)] == [True, True, True, False]
    assert [bucket.take(now) for now in (10.5, 11, 11.5, 12)] == [False, True, False, True]
