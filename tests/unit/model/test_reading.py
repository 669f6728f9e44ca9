from rigbench.model.reading import Track


def test_a_track_interpolates_and_never_extrapolates():
    track = Track()
    track.points.extend([(1.0, 0.0), (2.0, 10.0), (4.0, 50.0)])
    assert [track.at(moment) for moment in (0, 1, 1.5, 2, 3, 9)] == [0, 0, 5, 10, 30, 50]
