from rigbench.model.reading import Track, total
from rigbench.model.reason import Reason


def test_a_total_is_exact_or_has_a_reason():
    lost = Reason("device_lost", "it is gone")
    assert total([1e16, 1.0, -1e16]) == 1
    assert total([1.0, lost, Reason("unknown", "later")]) is lost
    assert total([1e308, 1e308]).code == "bad_value"


def test_a_track_interpolates_and_never_extrapolates():
    track = Track()
    track.points.extend([(1.0, 0.0), (2.0, 10.0), (4.0, 50.0)])
    assert [track.at(moment) for moment in (0, 1, 1.5, 2, 3, 9)] == [0, 0, 5, 10, 30, 50]
