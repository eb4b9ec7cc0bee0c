! The program calls an external procedure, which calls a module's, which calls one of its own.
module physics
contains
  subroutine step(total)
    real(8) :: total
    call settle
  contains
    subroutine settle
      do i = 1, 1000000
        total = total + 1d0 / i
      end do
    end subroutine
  end subroutine
end module

subroutine one_day(total)
  use physics
  real(8) :: total
  call step(total)
end subroutine

program weather
  real(8) :: total = 0
  integer :: day
  print '(a)', 'ready'
  flush (6)
  do day = 1, 100000
    call one_day(total)
  end do
end program
